"""Any runs side by side: sorted into methods, matched by gap, and then drawn and tabulated."""
