"""A small chat model that runs on this machine, in int8 on CTranslate2. It needs the extra `local`."""
