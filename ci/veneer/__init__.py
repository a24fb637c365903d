"""Lay a thin overlay of Python modules on an official vLLM image, and publish it signed."""
