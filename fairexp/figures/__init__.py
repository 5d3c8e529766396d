"""The paper's figures and the table of its claims, drawn from saved results alone."""
