"""The side panels, the toolbar and the menus, which change the session."""
