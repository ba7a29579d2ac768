"""Trains the shipped models. Only this folder and the MAC-VO adapter need torch."""
