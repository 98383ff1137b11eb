"""Users' files to pandas tables and back."""
