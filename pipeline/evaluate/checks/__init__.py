"""The statistics and the searches that may give a reason to doubt a fit."""
