"""From files, bundles and catalogues to scenes."""
