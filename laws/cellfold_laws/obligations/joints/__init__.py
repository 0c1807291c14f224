"""The code between the proved links, run on stand-ins for arrays whose sizes are symbols."""
