"""Where rows come from. A source hands out blocks and adds up what is computed on them."""
