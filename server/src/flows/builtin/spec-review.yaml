version: 1
description: Another agent tests a spec or plan against the code, before it is built.
workspace: files
guide: >
  Use it before building from a spec, design or plan. In `context`, give the goal, the constraints, and the spec itself
  or its path in the repository. Revise the spec, and send a round that says what changed and which findings you reject.
  Close the flow when a round is clean; put the questions that only your user can settle to them.
instructions: |
  Review a specification or plan that has not been built yet. Where you have the code, check what the plan claims about it.

  Look for: claims that the code contradicts; requirements that conflict, or that two engineers would read differently;
  failures, limits, migrations and misuse that it passes over; steps in an order that cannot work; results that nobody
  could test; and a simpler design that meets the same goal.

  For each finding name the section, say what would go wrong if it were built as written, and propose new wording or the
  question to settle. Put the worst first.
