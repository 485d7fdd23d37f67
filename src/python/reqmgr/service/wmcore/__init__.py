"""What WMCore's own clients read and write, in the shapes that they expect."""
