"""Which effects differ by site, and last layers that do without them. Arrays in, arrays out; see docs/shortcuts.md."""
