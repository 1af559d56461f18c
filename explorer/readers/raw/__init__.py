"""The input of a format's reader, and its raw result, before that becomes a `Dataset`."""
