"""What an install tree holds, which releases need it, and removing what none does."""
