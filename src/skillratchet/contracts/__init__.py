"""The shapes that are stored or public: inputs, events and results."""
