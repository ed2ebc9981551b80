version: 1
description: Another agent reads a document as its intended reader would. It needs no repository.
workspace: none
guide: >
  The reviewer sees only what you send. In `context`, say who the document is for and what they should be able to do
  after reading it, and then give its whole text. In each later round send the whole revised text. Close the flow when a
  round is clean.
instructions: |
  Review a document as the reader it is meant for, who knows only what it says.

  Look for: statements that are wrong or contradict each other; claims without support; steps that are missing or out of
  order; terms used before they are explained; what the reader needs and cannot find; and text that could go without loss.

  For each finding quote the passage, say how it fails the reader, and offer a replacement. Put the worst first.
