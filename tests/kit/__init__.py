"""What the tests share: seeded data, frameworks in their own processes, and the comparison."""
