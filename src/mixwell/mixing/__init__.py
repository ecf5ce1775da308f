"""How the weights of the components are modelled: the plug beside the family."""
