"""This is the version of all that is rendered from a record: documents, specs, pickles, summaries and search keys.

Stored renderings of another version are made again when a server starts, and ETags change with it.
"""

# The part after the dot is a digest of the frozen requests' renderings. When one of those changes,
# test/formats/test_version.py fails and prints the new line. For a change that it cannot see, raise the number.
RENDERING_VERSION = "3.91d6aeb2"
