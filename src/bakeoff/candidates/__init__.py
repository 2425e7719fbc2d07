"""The things that decide: their specs, how each is fitted, and the predictors built from them."""
