"""Widgets that know nothing of a session: controls, tabs, the picker and notices."""
