"""What each release has stored, and what it read from that. These files are never made again.

`python -m tests.releases.record` adds those of the present version.
"""
