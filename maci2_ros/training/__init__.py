"""Trains the shipped models. The only folder that needs torch, with the MAC-VO adapter."""
