"""`captrans learn`: all the steps from a file of captions to a bundle, in one folder."""
