"""From what people type and save to plain values: text, file syntaxes, spellings, and declared knobs."""
