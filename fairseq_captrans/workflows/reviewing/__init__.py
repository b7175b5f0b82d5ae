"""`captrans review`: what a speaker is shown, and what becomes of the answers. The page is in `web/`."""
