"""Stage 4: prediction rows and their notes, and which rows lack one."""
