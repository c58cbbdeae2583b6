"""The only code that talks to the server it runs in: fetch, call, store."""
