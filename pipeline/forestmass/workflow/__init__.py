"""The stages in order: one public function per command."""
