<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS: the nodes' profile unless another is set. A process that starts late may not see the others
     until they next announce themselves, which by default is every 3 s. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="quick_discovery" is_default_profile="true">
    <rtps>
      <builtin>
        <discovery_config><leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement></discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
