"""Parameters, the chapter runner, the record and the site."""
