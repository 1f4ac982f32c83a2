"""A result to words, tables, figures and a page. Nothing new is computed here."""
