"""Small public sets of real images, which `tdlib fetch` brings."""
