"""The part that lives inside the user's server. It imports the standard library only.

Every boot pays for importing it. So a regular expression that a boot may not need is kept as a
string, for `re` to compile on first use.
"""
