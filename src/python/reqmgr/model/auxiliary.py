"""These are the kinds of auxiliary document, which other services keep with the requests."""

CAMPAIGNS = "campaignconfig"
PARENT_LOCKS = "parentlocks"

# ReqMgr2 marks each kind's documents with a ConfigType, which also begins their ids.
CONFIG_TYPES = {
    CAMPAIGNS: "CAMPAIGN_CONFIG",
    "wmagentconfig": "WMAGENT_CONFIG",
    "unifiedconfig": "UNIFIED_CONFIG",
    "transferinfo": "TRANSFER",
    PARENT_LOCKS: "PARENT_LOCKS",
    "cmsswversions": "CMSSW_VERSIONS",
}
