"""The series container, its conversion from arrays, and the fitted input schema."""
