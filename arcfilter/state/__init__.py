"""What the filter keeps under state_dir for others to pick up."""
