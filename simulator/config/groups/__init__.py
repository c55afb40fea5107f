"""Every knob, declared once, in one file for each group. `declaration.py` lists what a declaration can say.

The schema, `--set`, links, the page's controls, search and Why all derive from here. Each group's class extends
the one before it, since a default may follow the knobs declared earlier. `Config` extends the last.

A link lists only the knobs that someone set, so these defaults and follow rules belong to link
version 1. To change one, add a link version that fills in the old value.
"""
