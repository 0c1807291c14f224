"""The back end of `torch.compile`: the block's own rules, traced into cellfold programs."""
