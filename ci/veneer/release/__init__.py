"""The steps of a release, its verification, and the lock."""
