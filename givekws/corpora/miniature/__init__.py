"""A miniature, synthetic corpus in MISP-QEKS's hub layout, for trying the recipe without the real one."""
