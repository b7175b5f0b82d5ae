"""Users' text files, as they are really saved. `docs/data.md` lists the formats and the limits."""
