"""The multiorganseg command."""
