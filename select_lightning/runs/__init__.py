"""What a run leaves and shows: its folder, the W&B mirror, the terminal and the picture."""
