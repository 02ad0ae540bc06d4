-- Makes Wireshark 4.4 dissect the RRC message that an E2SM-RC indication copies.
-- tshark -2 -V -X lua_script:tools/e2sm_rc.lua -r run.pcap

local RRC_MESSAGE_PARAMETER = 3

local protocol = Proto("e2sm_rc_copy", "E2SM-RC message copy")
local reported_list = Field.new("e2ap.ranP_Reported_List")
local parameter_ids = Field.new("e2ap.ranParameter_ID")
local octet_strings = Field.new("e2ap.valueOctS")

function protocol.dissector(_, pinfo, tree)
  if not reported_list() then return end
  local values = { octet_strings() }
  for index, id in ipairs({ parameter_ids() }) do
    if tonumber(tostring(id.value)) == RRC_MESSAGE_PARAMETER and values[index] then
      Dissector.get("nr-rrc.ul.dcch"):call(values[index].value:tvb("RRC message"), pinfo, tree)
    end
  end
end

register_postdissector(protocol)
