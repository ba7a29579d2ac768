"""Makes each of the three stages from a rig and its settings, and joins them. A node loads only its own."""
