"""What a valid conversation is. Nothing here counts tokens or knows LangGraph."""
