"""`Imputer`, and the code shared by all models that impute."""
