"""What any part needs: errors, the terminal, files, threads and spreadsheets."""
