"""Read-only access to Maildirs, mboxes and the other places where mail is kept."""
