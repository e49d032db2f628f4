"""Stage 3, from a plan to a model: the design, cross products, solvers and the choice of terms."""
