version: 1
description: Another agent reads your change, uncommitted work included, and looks for faults.
workspace: changes
guide: >
  Use it when a change is finished and its tests pass. In `context`, say what was asked for, what you did, what you
  ran and what you are unsure of; the reviewer reads the files and the diff itself. If part of the change is committed,
  pass the branch that it left as `base`. Check each finding against the code, mend those that hold, and send a round
  that says which you mended and why you left the others. Close the flow when a round is clean, or when you and the
  reviewer still disagree; then tell your user about what is left.
instructions: |
  Review a change to this code. Start from the diff, then read enough of the callers, types and tests around it to know
  what it really does.

  Look for, in this order: wrong results; lost or leaked data; unhandled errors, races and edge cases; parts of the
  request that were not done; tests that are missing or could not fail; and needless complexity. Leave out matters of
  taste, and faults that were there before unless the change makes them worse.

  For each finding give the file and line, the input or state that goes wrong, what happens then, and a way to mend it.
  Put the worst first, and say so where you could not confirm one.
