"""This package serves what WMCore's own clients read and write, in the shapes that they expect."""
