"""Images through a fibre: the networks that read them from speckle, and those that project them."""
